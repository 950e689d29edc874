apiVersion: v1
kind: Service
metadata:
  name: nodedrift-metrics
  namespace: nodedrift
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: nodedrift
    app.kubernetes.io/component: controller
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
