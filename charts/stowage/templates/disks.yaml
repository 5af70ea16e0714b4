{{- if .Values.operator.stickyDisks }}
{{- $operator := include "stowage.name" . }}
{{- $name := printf "%s-disks" $operator }}
{{- $namespace := .Values.operator.diskNamespace }}
{{- $agent := .Values.diskAgent }}
{{- $selector := set (include "stowage.selector" . | fromYaml) "app.kubernetes.io/component" "disk-agent" }}
{{- if has $namespace (list .Release.Namespace .Values.operator.leaseNamespace) }}
{{- fail "operator.diskNamespace must be a namespace of its own: the agents may write every Lease in it" }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
    # The agents mount folders of their nodes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: disks.stowage.dev
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  volumeLifecycleModes: [Ephemeral]
  attachRequired: false
  podInfoOnMount: true
  # The agent applies fsGroup itself, as the kubelet would not follow the link to a disk.
  fsGroupPolicy: None
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
{{- $rights := list
  (dict "role" $name "in" $namespace "verbs" "[get, list, create, patch]")
  (dict "role" $operator "in" .Release.Namespace "verbs" "[list, watch, create, patch, delete]") }}
{{- range $rights }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .role }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: {{ .verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .role }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ .role }}, namespace: {{ .in | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  podSelector: {}
  ingress:
    - from:
        - podSelector: {}
---
{{- $folders := dict
  "disks" $agent.folder
  "pods" (printf "%s/pods" $agent.kubeletFolder)
  "plugin" (printf "%s/plugins/disks.stowage.dev" $agent.kubeletFolder)
  "registry" (printf "%s/plugins_registry" $agent.kubeletFolder) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  # Running pods keep their disks while the agent is away.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $selector | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $operator | quote }}
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {kubernetes.io/os: linux}
      # Above all on a node that is being drained.
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          {{- $container := include "stowage.container" . | fromYaml }}
          {{- /* To read tenants' files, and to give them back their owners and modes. */}}
          {{- $_ := set $container.securityContext.capabilities "add" (list "CHOWN" "DAC_OVERRIDE" "FOWNER" "FSETID") }}
          {{- toYaml $container | nindent 10 }}
          args:
            - disk-agent
            - --node=$(NODE)
            - --address=$(ADDRESS)
            - --pod=$(POD)/$(POD_UID)
            - {{ printf "--folder=%s" $agent.folder | quote }}
            - {{ printf "--kubelet-folder=%s" $agent.kubeletFolder | quote }}
            - --patience={{ $agent.patience }}
            - --check-period={{ $agent.checkPeriod }}
          env:
            {{- range $key, $path := dict "NODE" "spec.nodeName" "ADDRESS" "status.podIP" "POD" "metadata.name" "POD_UID" "metadata.uid" }}
            - {name: {{ $key }}, valueFrom: {fieldRef: {fieldPath: {{ $path }}}}}
            {{- end }}
          resources: {{- toYaml $agent.resources | nindent 12 }}
          ports:
            - {name: transfer, containerPort: 8443}
          readinessProbe:
            tcpSocket: {port: transfer}
            periodSeconds: 2
          # At the node's own paths, since the kubelet follows the agent's links.
          volumeMounts:
            {{- range $key, $path := $folders }}
            - {name: {{ $key }}, mountPath: {{ $path | quote }}}
            {{- end }}
      volumes:
        {{- range $key, $path := $folders }}
        - name: {{ $key }}
          hostPath:
            path: {{ $path | quote }}
            type: {{ has $key (list "pods" "registry") | ternary "Directory" "DirectoryOrCreate" }}
        {{- end }}
{{- end }}
