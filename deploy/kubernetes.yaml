# Three nodes that find each other by DNS. They need the secret `leveret`: docs/installing.md has the commands.
apiVersion: v1
kind: ConfigMap
metadata:
  name: leveret
data:
  leveret.conf: |
    cluster_formation.peer_discovery_backend = dns
    cluster_formation.dns.hostname = leveret-nodes.$(POD_NAMESPACE).svc
    # Keep it equal to the StatefulSet's replicas.
    cluster_formation.target_cluster_size_hint = 3
---
# For clients.
apiVersion: v1
kind: Service
metadata:
  name: leveret
spec:
  selector:
    app.kubernetes.io/name: leveret
  ports:
    - {name: amqp, port: 5672}
    - {name: http, port: 15672}
---
# For the nodes, which must find each other before any is ready.
apiVersion: v1
kind: Service
metadata:
  name: leveret-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: leveret
  ports:
    - {name: cluster, port: 25672}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: leveret
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: leveret
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: leveret
spec:
  replicas: 3
  serviceName: leveret-nodes
  # No new node is ready until all have met.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: leveret
  template:
    metadata:
      labels:
        app.kubernetes.io/name: leveret
    spec:
      # The service `leveret` would set LEVERET_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 180
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: leveret
      containers:
        - name: leveret
          # Push the image of deploy/Dockerfile to your registry, and name it here.
          image: leveret:latest
          imagePullPolicy: IfNotPresent
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: LEVERET_ADVERTISE
              value: $(POD_NAME).leveret-nodes.$(POD_NAMESPACE).svc
            - name: LEVERET_CONFIG
              value: /etc/leveret/leveret.conf
            - name: LEVERET_COOKIE
              valueFrom: {secretKeyRef: {name: leveret, key: cookie}}
            - name: LEVERET_DEFAULT_USER
              value: admin
            - name: LEVERET_DEFAULT_PASS
              valueFrom: {secretKeyRef: {name: leveret, key: password}}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: metrics, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          # `ping` passes while a node waits for its peers, which a restart would not cure.
          startupProbe:
            exec: {command: [leveretctl, ping]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          livenessProbe:
            exec: {command: [leveretctl, ping]}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 3
          # The port is open only while the node serves and is not drained.
          readinessProbe:
            tcpSocket: {port: amqp}
            periodSeconds: 5
          lifecycle:
            # In a rolling update, lets the last node that was restarted catch up first.
            preStop:
              exec: {command: [leveretctl, await_online_quorum_plus_one, --timeout, "120"]}
          # The memory alarm is a share of this limit.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/leveret}
            - {name: config, mountPath: /etc/leveret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: leveret}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
