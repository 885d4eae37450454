output "role_arn" {
  description = "arnhook's role: the principal that roles in other accounts must trust."
  value       = aws_iam_role.arnhook.arn
}

output "version" {
  description = "The chart's version, which is also the image's tag."
  value       = helm_release.arnhook.version
}
