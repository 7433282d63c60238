apiVersion: v2
name: logitd
description: Trains and serves logistic regression, on your PostgreSQL and S3-compatible store
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
