apiVersion: v1
kind: Service
metadata:
  name: nodedrift-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodedrift.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "nodedrift.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
