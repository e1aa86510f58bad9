apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bloomsrv
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: bloomsrv
