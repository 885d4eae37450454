variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

variable "image_repository" {
  description = "Where you pushed the image. Its tag is the chart's version."
  type        = string
}

variable "identity" {
  description = "How the pods get their role: pod-identity or irsa."
  type        = string
  default     = "pod-identity"

  validation {
    condition     = contains(["pod-identity", "irsa"], var.identity)
    error_message = "identity must be \"pod-identity\" or \"irsa\"."
  }
}

variable "pod_identity_wait" {
  description = "With pod-identity: how long to wait after making the association, before the pods are made."
  type        = string
  default     = "30s"
}

variable "oidc_provider_arn" {
  description = "With irsa: the ARN of the cluster's IAM OIDC provider."
  type        = string
  default     = ""
}

variable "assumable_role_arns" {
  description = "Roles that bindings may name in spec.iamRoleArnToAssume. Wildcards work."
  type        = list(string)
  default     = []
}

variable "role_name" {
  description = "Name of the IAM role. By default arnhook- and the cluster's name."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "ARN of a permissions boundary for the role."
  type        = string
  default     = null
}

variable "namespace" {
  description = "Namespace to install in. It is created if need be."
  type        = string
  default     = "arnhook"
}

variable "scope" {
  description = "The tags that say which cluster this is, such as { env = \"prod\", cluster = \"blue\" }."
  type        = map(string)
  default     = {}
}

variable "values" {
  description = "More values for the chart, as YAML documents. Later ones win."
  type        = list(string)
  default     = []
}

variable "wait" {
  description = "Whether to wait until the pods are ready. If they never are, the install or upgrade is undone."
  type        = bool
  default     = true
}

variable "timeout" {
  description = "How many seconds to wait for the pods."
  type        = number
  default     = 300
}

variable "tags" {
  description = "Tags for what is made in AWS."
  type        = map(string)
  default     = {}
}
