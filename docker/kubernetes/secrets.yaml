# A replica refuses to start while either value is empty.
apiVersion: v1
kind: Secret
metadata:
  name: bloomsrv-token
stringData:
  token: "" # such as from: openssl rand -hex 32
---
apiVersion: v1
kind: Secret
metadata:
  name: bloomsrv-database
stringData:
  url: "" # postgresql://bloomsrv:PASSWORD@db-1,db-2/bloomsrv
