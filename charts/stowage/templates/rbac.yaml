{{- $name := include "stowage.name" . }}
{{- $leaseNamespace := .Values.operator.leaseNamespace | default .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
rules:
  # What placement depends on.
  - apiGroups: [""]
    resources: [namespaces, resourcequotas, limitranges, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # The operator adds a budget of its own beside one that would let too many pods go.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, delete]
  # Mirrored labels, and the taint of a pause or drain.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # Allocations.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch]
  # A free volume is bound by setting its claimRef, as kube-scheduler does.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [patch]
  # Versions and rollouts.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [stowage.dev]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # Services and routes follow a rollout, as the command that deployed it recorded on each of them.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, patch, delete]
  - apiGroups: [traefik.io]
    resources: [ingressroutes, ingressroutetcps, ingressrouteudps]
    verbs: [list, patch, delete]
  - apiGroups: [traefik.io]
    resources: [middlewares, middlewaretcps, serverstransports]
    verbs: [list, delete]
  {{- if (.Values.routes).enabled }}
  # The HTTPRoute of a routeTemplate, and the two Services behind it.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [create]
  {{- end }}
  # Old pods leave once the new ones are endpoints. A pod that fails one service's check stays in its other Services.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, create, delete]
  # The user's objects: only their status is written.
  - apiGroups: [stowage.dev]
    resources: [services, jobs]
    verbs: [get, list, watch]
  # A Job with ttlAfterFinished, as every dispatched one, is deleted when that has run out.
  - apiGroups: [stowage.dev]
    resources: [jobs]
    verbs: [delete]
  - apiGroups: [stowage.dev]
    resources: [nodelabels]
    verbs: [list, watch]
  - apiGroups: [stowage.dev]
    resources: [services/status, jobs/status, deployments/status, nodelabels/status]
    verbs: [patch]
  # Owner references that block deletion need this on clusters that check them.
  - apiGroups: [stowage.dev]
    resources: [services/finalizers, jobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]  # Only events say why a pod's volume cannot be mounted.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader-election
  namespace: {{ $leaseNamespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stowage]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-leader-election
  namespace: {{ $leaseNamespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader-election}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
