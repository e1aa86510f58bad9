# kubectl apply -k docker/kubernetes, once the two Secrets hold real values and the image is yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - secrets.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: bloomsrv
    newName: registry.example.com/bloomsrv
    newTag: 2.0.0
