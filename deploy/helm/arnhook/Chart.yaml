apiVersion: v2
name: arnhook
description: Lets a TargetGroupBinding give its AWS target group's name or tags
type: application
# One number: the chart, the crate and the image share it.
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.28.0-0"
