{{- $name := include "arnhook.name" . }}
{{- $managed := eq .Values.certificates.mode "managed" }}
{{- $hasGivenCa := and .Values.certificates.publish (include "arnhook.givenCa" .) }}
{{- if and $managed (not .Values.certificates.publish) }}{{ fail "certificates.mode managed needs certificates.publish" }}{{ end }}
{{- $hasPolicy := include "arnhook.hasPolicy" . }}
{{- $repository := required "set image.repository to where you pushed the image (see docs/getting-started/install.md)" .Values.image.repository -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a new pod may need the port of the one it replaces. */}}
      maxUnavailable: {{ .Values.hostNetwork | ternary 1 0 }}
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "arnhook.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- /* A service mesh would hide the caller's address, and the API server is not part of the mesh. */}}
        {{- $noIstio := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" }}
        {{- merge (include "arnhook.labels" . | fromYaml) .Values.podLabels $noIstio | toYaml | nindent 8 }}
      {{- $annotations := merge (deepCopy .Values.podAnnotations) (dict "linkerd.io/inject" "disabled") }}
      {{- /* IRSA is wired in when a pod is made, so a new role needs new pods. */}}
      {{- with .Values.aws.roleArn }}{{ $_ := set $annotations "checksum/role" (sha256sum .) }}{{ end }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "arnhook.serviceAccount" . }}
      hostNetwork: {{ .Values.hostNetwork }}
      dnsPolicy: {{ .Values.dnsPolicy | default (.Values.hostNetwork | ternary "ClusterFirstWithHostNet" "ClusterFirst") }}
      # A Service called arnhook would set ARNHOOK_… variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "priorityClassName" .Values.priorityClassName "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "arnhook.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: arnhook
          {{- if .Values.image.digest }}
          image: "{{ $repository }}@{{ .Values.image.digest }}"
          {{- else }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          {{- end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            # This takes IPv4 too, also on a node that has no IPv6.
            - --listen=[::]:{{ .Values.port }}
            - --admin-listen=[::]:{{ .Values.adminPort }}
            - {{ printf "--callers=%s" (join "," .Values.webhook.callers) | quote }}
            - --log-format={{ .Values.logFormat }}
            - --aws-rate={{ divf .Values.aws.rate .Values.replicas }}
            - --aws-burst={{ .Values.aws.burst | default (max 1 (div 30 .Values.replicas)) | int }}
            - --load-balancer-classes={{ join "," .Values.serviceWarnings.classes }}
            {{- if .Values.aws.requireCredentials }}
            - --require-credentials
            {{- end }}
            - --registration={{ include "arnhook.registration" . }}
            {{- if $managed }}
            - --service={{ $name }}
            - --ca-secret={{ $name }}-ca
            {{- else }}
            - --tls-cert=/etc/arnhook/tls/tls.crt
            - --tls-key=/etc/arnhook/tls/tls.key
            {{- if .Values.certificates.publish }}
            - --tls-ca=/etc/arnhook/{{ if $hasGivenCa }}ca{{ else }}tls{{ end }}/ca.crt
            {{- end }}
            {{- end }}
            {{- with include "arnhook.scope" . }}
            - {{ printf "--scope=%s" . | quote }}
            {{- end }}
            {{- if $hasPolicy }}
            - --policy=/etc/arnhook/policy/policy.yaml
            {{- end }}
            {{- if .Values.watch.enabled }}
            - --watch
            - --watch-interval={{ .Values.watch.interval }}
            - --lease={{ $name }}
            {{- end }}
            {{- if .Values.rebind.enabled }}
            {{- if not .Values.watch.enabled }}{{ fail "rebind.enabled needs watch.enabled" }}{{ end }}
            - --rebind
            - --rebind-limit={{ .Values.rebind.limit }}
            - --rebind-wait={{ .Values.rebind.wait }}
            {{- end }}
            {{- if .Values.follow.enabled }}
            {{- if not .Values.watch.enabled }}{{ fail "follow.enabled needs watch.enabled" }}{{ end }}
            - --follow
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # Without IRSA or Pod Identity, fail rather than fall back to the node's role.
            {{- $env := dict "AWS_EC2_METADATA_DISABLED" "true" }}
            {{- with .Values.aws.region }}{{ $_ := set $env "AWS_REGION" . }}{{ end }}
            {{- with .Values.aws.endpoint }}{{ $_ := set $env "AWS_ENDPOINT_URL" . }}{{ end }}
            {{- with .Values.proxy.httpsProxy }}
            {{- $direct := list "localhost" "127.0.0.1" "169.254.170.23" "fd00:ec2::23" ".svc" "$(KUBERNETES_SERVICE_HOST)" }}
            {{- $_ := set $env "HTTPS_PROXY" . }}
            {{- $_ := set $env "NO_PROXY" (concat $direct $.Values.proxy.noProxy | join ",") }}
            {{- end }}
            {{- range .Values.extraEnv }}{{ $_ := unset $env .name }}{{ end }}
            {{- range $key, $value := $env }}
            - {name: {{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: admin, containerPort: {{ .Values.adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $hasPolicy (not $managed) .Values.extraVolumes .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if not $managed }}
            - {name: tls, mountPath: /etc/arnhook/tls, readOnly: true}
            {{- end }}
            {{- if $hasGivenCa }}
            - {name: given-ca, mountPath: /etc/arnhook/ca, readOnly: true}
            {{- end }}
            {{- if $hasPolicy }}
            - {name: policy, mountPath: /etc/arnhook/policy, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not $managed }}
        - name: tls
          secret: {secretName: {{ include "arnhook.tlsSecret" . | quote }}}
        {{- end }}
        {{- if $hasGivenCa }}
        - name: given-ca
          configMap: {name: {{ $name }}-given-ca}
        {{- end }}
        {{- if $hasPolicy }}
        - name: policy
          configMap: {name: {{ $name }}}
        {{- end }}
      {{- end }}
