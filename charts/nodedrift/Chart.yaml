apiVersion: v2
name: nodedrift
description: Publishes the drift, rollouts and interruptions of Karpenter's nodes on the cluster's objects
type: application
version: 0.1.0
keywords: [karpenter, drift, gitops]
