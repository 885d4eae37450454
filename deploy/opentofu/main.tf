data "aws_region" "current" {}

locals {
  service_account = "arnhook"
  is_irsa         = var.identity == "irsa"
  # Taken from the provider's own ARN, so no partition or domain is assumed.
  oidc_issuer = try(regex(":oidc-provider/(.+)$", var.oidc_provider_arn)[0], "")

  chart        = "${path.module}/../helm/arnhook"
  chart_digest = sha256(jsonencode({ for name in fileset(local.chart, "**") : name => filesha256("${local.chart}/${name}") }))

  trust = {
    irsa = {
      Effect    = "Allow"
      Action    = ["sts:AssumeRoleWithWebIdentity"]
      Principal = { Federated = var.oidc_provider_arn }
      Condition = {
        StringEquals = {
          "${local.oidc_issuer}:sub" = "system:serviceaccount:${var.namespace}:${local.service_account}"
          "${local.oidc_issuer}:aud" = "sts.amazonaws.com"
        }
      }
    }
    pod-identity = {
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
      Condition = {
        StringEquals = {
          "aws:RequestTag/eks-cluster-name"           = var.cluster_name
          "aws:RequestTag/kubernetes-namespace"       = var.namespace
          "aws:RequestTag/kubernetes-service-account" = local.service_account
        }
      }
    }
  }
}

resource "aws_iam_role" "arnhook" {
  name                 = coalesce(var.role_name, substr("arnhook-${var.cluster_name}", 0, 64))
  assume_role_policy   = jsonencode({ Version = "2012-10-17", Statement = [local.trust[var.identity]] })
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags

  lifecycle {
    precondition {
      condition     = !local.is_irsa || local.oidc_issuer != ""
      error_message = "With identity = \"irsa\", set oidc_provider_arn to arn:PARTITION:iam::ACCOUNT:oidc-provider/ISSUER."
    }
  }
}

resource "aws_iam_role_policy" "find_target_groups" {
  name   = "find-target-groups"
  role   = aws_iam_role.arnhook.name
  policy = file("${path.module}/iam-policy.json")
}

resource "aws_iam_role_policy" "assume_roles" {
  count = length(var.assumable_role_arns) > 0 ? 1 : 0
  name  = "assume-roles"
  role  = aws_iam_role.arnhook.name
  policy = jsonencode({
    Version = "2012-10-17"
    # Pod Identity's session tags travel on to the next role, which takes sts:TagSession.
    Statement = [{ Effect = "Allow", Action = ["sts:AssumeRole", "sts:TagSession"], Resource = var.assumable_role_arns }]
  })
}

resource "aws_eks_pod_identity_association" "arnhook" {
  count           = local.is_irsa ? 0 : 1
  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = local.service_account
  role_arn        = aws_iam_role.arnhook.arn
  tags            = var.tags
}

# EKS takes some seconds to apply an association, and a pod that is made before then never gets credentials.
resource "time_sleep" "pod_identity" {
  count           = local.is_irsa ? 0 : 1
  create_duration = var.pod_identity_wait
  triggers        = { association = aws_eks_pod_identity_association.arnhook[0].association_id }
}

resource "helm_release" "arnhook" {
  name             = "arnhook"
  chart            = local.chart
  version          = yamldecode(file("${local.chart}/Chart.yaml")).version
  namespace        = var.namespace
  create_namespace = true
  wait             = var.wait
  timeout          = var.timeout
  # A registration with no pod behind it would block every binding that needs a lookup, so a failed install is undone.
  atomic = var.wait

  values = concat([yamlencode({
    image          = { repository = var.image_repository }
    serviceAccount = { name = local.service_account }
    scope          = var.scope
    aws = {
      region             = data.aws_region.current.region
      roleArn            = local.is_irsa ? aws_iam_role.arnhook.arn : ""
      requireCredentials = true
    }
    # The provider does not look inside a local chart, so only a changed value makes it plan an upgrade.
    global = { chartDigest = local.chart_digest }
    # A new association needs new pods.
    podAnnotations = { for wait in time_sleep.pod_identity : "arnhook.dev/association" => wait.triggers.association }
  })], var.values)

  depends_on = [time_sleep.pod_identity, aws_iam_role_policy.find_target_groups]
}
