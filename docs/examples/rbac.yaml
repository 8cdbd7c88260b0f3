# What controller.py and async_controller.py need. Run either as this ServiceAccount.
apiVersion: v1
kind: Namespace
metadata:
  name: kuberay-core
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: controller
  namespace: kuberay-core
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuberay-core-controller
rules:
  # Kubernetes lets an account grant only what it holds. `get` on pods and rayclusters, and
  # pods/resize, are here because the Role of Ray's autoscaler has them.
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [list, watch, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayservices]
    verbs: [list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters/status, rayjobs/status, rayservices/status]
    verbs: [patch]
  # To set blockOwnerDeletion, where OwnerReferencesPermissionEnforcement is on.
  - apiGroups: [ray.io]
    resources: [rayclusters/finalizers, rayjobs/finalizers, rayservices/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, patch, delete]
  # Only for `kubernetes_proxy`, under which calls to Ray go through the API server.
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  # RBAC cannot select by label, but the loop asks only for its own Secrets and those that a root names.
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [list, watch, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch, create, patch, delete]
  # For incremental upgrades. The server need not have these kinds.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kuberay-core-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kuberay-core-controller
subjects:
  - kind: ServiceAccount
    name: controller
    namespace: kuberay-core
