# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: arnhook
  namespace: "arnhook"
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: arnhook
      app.kubernetes.io/instance: "arnhook"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: arnhook
        app.kubernetes.io/name: arnhook
        app.kubernetes.io/version: 0.3.0
        istio.io/dataplane-mode: none
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: arnhook
      hostNetwork: false
      dnsPolicy: ClusterFirst
      # A Service called arnhook would set ARNHOOK_… variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: arnhook
              app.kubernetes.io/instance: "arnhook"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: arnhook
              app.kubernetes.io/instance: "arnhook"
      containers:
        - name: arnhook
          image: "registry.example/arnhook:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            # This takes IPv4 too, also on a node that has no IPv6.
            - --listen=[::]:8443
            - --admin-listen=[::]:8080
            - "--callers=api-server"
            - --log-format=json
            - --aws-rate=5
            - --aws-burst=15
            - --load-balancer-classes=service.k8s.aws/nlb,eks.amazonaws.com/nlb
            - --registration=00-arnhook
            - --service=arnhook
            - --ca-secret=arnhook-ca
            - --watch
            - --watch-interval=30s
            - --lease=arnhook
          env:
            # Without IRSA or Pod Identity, fail rather than fall back to the node's role.
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 25m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
