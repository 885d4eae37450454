image:
  # Required: no image is published. See docs/getting-started/install.md.
  repository: ""
  # The chart's version, unless set.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Name of the objects. By default the release's name, with "-arnhook" added unless it is in there.
fullnameOverride: ""
replicas: 2
logFormat: json

aws:
  # IRSA and Pod Identity set this for the pod. Otherwise it is required.
  region: ""
  # For IRSA. With Pod Identity leave it empty and associate the role with the ServiceAccount.
  roleArn: ""
  # Exit at start in a pod that was created without Pod Identity, IRSA or keys, so that helm --wait fails.
  requireCredentials: false
  # One endpoint for every service. For a single one, put AWS_ENDPOINT_URL_<SERVICE> in extraEnv.
  endpoint: ""
  # ELBv2 calls a second for each account, divided among the replicas.
  rate: 10
  # Calls that each replica may make at once after a quiet time. Unless set, the replicas divide 30 among them,
  # which leaves a quarter of AWS's bucket to the controller.
  burst: null

proxy:
  # For calls to AWS.
  httpsProxy: ""
  # Added to loopback, the API server and the credential endpoints.
  noProxy: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

# The control plane must be able to reach this port on the pods. On Fargate, 10250 is the kubelet's.
port: 8443
adminPort: 8080
servicePort: 443
# For overlay networks, whose pods the control plane cannot reach. It needs the privileged Pod Security level.
hostNetwork: false
# ClusterFirst, or ClusterFirstWithHostNet with hostNetwork, unless set.
dnsPolicy: ""
# It has no effect, because the pods always listen on IPv4 and IPv6.
ipv6: false

webhook:
  timeoutSeconds: 10
  # Who is answered: CIDRs, and api-server for the addresses of the Service default/kubernetes. See
  # docs/reference/callers.md if your network hides those from the pods.
  callers: [api-server]
  # Objects in namespaces that this leaves out get neither lookups nor policy.
  namespaceSelector: {}

certificates:
  # managed: arnhook keeps its own CA. cert-manager: the chart asks for a Certificate. secret: you bring one.
  mode: managed
  # With mode secret: a Secret with tls.crt, tls.key and ca.crt. If it has no ca.crt, give the CA in PEM as caBundle.
  secretName: ""
  caBundle: ""
  # arnhook keeps its CA in its own webhook configurations, so that a change of mode loses no admission. With false it
  # may only read them, and cert-manager's injector or the chart sets the caBundle. The mode managed needs true.
  publish: true
  # With mode cert-manager: the issuer, which must fill in ca.crt. By default the chart makes a CA of its own.
  issuerRef: {}

# The tags that say which cluster this is, such as {env: prod, cluster: blue}. A target group or a certificate that has one of
# these keys with another value is another cluster's. See docs/guides/several-clusters.md.
scope: {}

publicSettings:
  # Publishes the scope, and whether rebinding and following are on, in the ConfigMap kube-public/arnhook. Every
  # authenticated user can read it, so arnhook status works for users who may not read arnhook's Deployment.
  enabled: true

# A policy is in force once `rules` is a list. See docs/guides/policy.md.
policy:
  mode: enforce
  exemptUsers:
    # The controller's ServiceAccount, as its own chart and EKS Blueprints name it. arnhook doctor checks this.
    - system:serviceaccount:kube-system:aws-load-balancer-controller
    - system:serviceaccount:kube-system:aws-load-balancer-controller-sa
  # On EKS Auto Mode, add: exemptGroups: ["eks:managed"]
  rules: null

serviceWarnings:
  # Warn when a Service's aws-load-balancer-name will be ignored.
  enabled: true
  # The loadBalancerClass values whose controller honours the name.
  classes: [service.k8s.aws/nlb, eks.amazonaws.com/nlb]

watch:
  enabled: true
  interval: 30s

rebind:
  # Lets arnhook delete, create and patch bindings. See docs/reference/rebinding.md.
  enabled: false
  # The most retargets off a group in service in any ten minutes.
  limit: 10
  # How long a rebind may wait for health checks in a group that already holds the pods. An NLB can take five
  # minutes to start them. 0s never waits, not even for targets that are unhealthy.
  wait: 10m

follow:
  # Fills in new certificates and security groups without a deploy. It lets arnhook patch Services, Ingresses and
  # bindings. See docs/reference/references.md.
  enabled: false

# From the figures in docs/reference/performance.md. There is no CPU limit, as throttling would slow every deploy.
resources:
  requests: {cpu: 25m, memory: 64Mi}
  limits: {memory: 192Mi}

podDisruptionBudget:
  enabled: true
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Over nodes and zones, unless set.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
# For instance for the CA of a proxy. See docs/reference/configuration.md.
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  enabled: false
  # Peers that may reach each port; empty means any. The control plane can only be named by an ipBlock.
  webhookFrom: []
  adminFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  # Where your readers find this repository, such as https://git.example/platform/arnhook/blob/main/. Each alert's
  # runbook_url is a path below it.
  repositoryUrl: ""
  labels: {}

grafanaDashboard:
  # Installs dashboard.json as a ConfigMap, for Grafana's sidecar to find by these labels.
  enabled: false
  labels: {grafana_dashboard: "1"}
  # The release's namespace, unless set.
  namespace: ""
