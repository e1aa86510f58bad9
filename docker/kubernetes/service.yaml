apiVersion: v1
kind: Service
metadata:
  name: bloomsrv
spec:
  selector:
    app.kubernetes.io/name: bloomsrv
  ports:
    - { name: http, port: 3000, targetPort: http }
    - { name: redis, port: 6379, targetPort: redis }
