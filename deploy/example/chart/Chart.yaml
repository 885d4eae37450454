apiVersion: v2
name: app
description: An application that names its target group
version: 0.1.0
