# The infrastructure's half of the workflow: a load balancer with its security group, target groups and a certificate.
# The application's half is the chart beside this file. No AWS identifier passes between them.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "vpc_id" {
  description = "The cluster's VPC."
  type        = string
}

variable "subnet_ids" {
  description = "Subnets for the load balancer, in two zones or more."
  type        = list(string)
}

variable "env" {
  description = "The cluster's environment, as the key env of arnhook's scope gives it."
  type        = string
  default     = "prod"
}

variable "cluster" {
  description = "Which cluster of that environment this is, as the key cluster of arnhook's scope gives it."
  type        = string
  default     = "blue"
}

variable "port" {
  description = "Port of the target groups. Changing it replaces them."
  type        = number
  default     = 8080
}

variable "domain" {
  description = "Domain of the certificate, which an Ingress can then ask for."
  type        = string
  default     = "shop.example.com"
}

data "aws_vpc" "cluster" {
  id = var.vpc_id
}

resource "aws_security_group" "shop" {
  name_prefix = "shop-"
  description = "Load balancer of the shop"
  vpc_id      = var.vpc_id

  ingress {
    from_port   = 80
    to_port     = 80
    protocol    = "tcp"
    cidr_blocks = [data.aws_vpc.cluster.cidr_block]
  }
  egress {
    from_port   = 0
    to_port     = 65535
    protocol    = "tcp"
    cidr_blocks = data.aws_vpc.cluster.cidr_block_associations[*].cidr_block
  }

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_lb" "shop" {
  name            = "shop"
  internal        = true
  subnets         = var.subnet_ids
  security_groups = [aws_security_group.shop.id]
}

resource "aws_acm_certificate" "shop" {
  domain_name       = var.domain
  validation_method = "DNS"
  # Only tags tell it from another stack's certificate for the same domain.
  tags = { app = "shop", env = var.env }

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_lb_listener" "http" {
  load_balancer_arn = aws_lb.shop.arn
  port              = 80
  protocol          = "HTTP"

  default_action {
    type = "fixed-response"
    fixed_response {
      content_type = "text/plain"
      status_code  = "404"
    }
  }
}

# A fixed name, which a chart can give.
resource "aws_lb_target_group" "web" {
  name        = "web-${var.env}"
  tags        = { env = var.env, cluster = var.cluster }
  port        = var.port
  protocol    = "HTTP"
  target_type = "ip"
  vpc_id      = var.vpc_id
}

resource "aws_lb_listener_rule" "web" {
  listener_arn = aws_lb_listener.http.arn
  priority     = 20

  condition {
    path_pattern { values = ["/*"] }
  }
  action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.web.arn
  }

  # A group in use cannot be deleted, and one with a fixed name must go before its successor comes.
  lifecycle {
    replace_triggered_by = [aws_lb_target_group.web.arn]
  }
}

# A generated name, so the chart gives the tags.
resource "aws_lb_target_group" "api" {
  name_prefix = "api-"
  port        = var.port
  protocol    = "HTTP"
  target_type = "ip"
  vpc_id      = var.vpc_id
  tags        = { app = "api", env = var.env, cluster = var.cluster }

  lifecycle {
    create_before_destroy = true
  }

  # Copies the old group's targets before the listener moves, so that it never points at an empty group.
  # The load balancer's name is plain text: a reference would make Terraform create that before destroying it too.
  provisioner "local-exec" {
    command = "arnhook prefill --tags app=api --scope env=${var.env},cluster=${var.cluster} --load-balancer shop ${self.arn}"
  }
}

resource "aws_lb_listener_rule" "api" {
  listener_arn = aws_lb_listener.http.arn
  priority     = 10

  condition {
    path_pattern { values = ["/api/*"] }
  }
  action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api.arn
  }
}

output "target_group_arns" {
  description = "For comparing with what arnhook fills in. The charts do not need them."
  value       = { web = aws_lb_target_group.web.arn, api = aws_lb_target_group.api.arn }
}

output "security_group_id" {
  description = "For comparing with what arnhook fills in."
  value       = aws_security_group.shop.id
}

output "certificate" {
  description = "ACM issues the certificate once this record is in the domain's DNS."
  value       = { arn = aws_acm_certificate.shop.arn, validation = aws_acm_certificate.shop.domain_validation_options }
}
