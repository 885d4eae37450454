# Give one of the two. They may hold the placeholders of arnhook's scope, as in "web-{env}".
targetGroup:
  name: ""
  tags: {}
# Follow the group when it is replaced.
rebind: false
# Let the group's load balancers reach the pods. The group must be attached to a listener.
allowFromLoadBalancer: true
# If set, an Ingress also serves the application over TLS, with this domain's certificate.
domain: ""
# The tags that the certificate must have, so that another stack's for the same domain is never taken.
certificateTags: {app: shop}
gateway:
  # Serve the domain through a Gateway in place of the Ingress.
  enabled: false
  # A GatewayClass whose controllerName is gateway.k8s.aws/alb.
  className: alb
  # The subnets' IDs or names. Without them, the controller finds subnets by their tags.
  subnets: []
# A Service of your own. Unless it is set, the chart runs a web server and makes a Service for it.
service: ""
port: 80
image: nginxinc/nginx-unprivileged:1.29-alpine
targetPort: 8080
