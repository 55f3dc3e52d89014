"""The InferenceService resource. The CRD and its reference page are generated from these classes.

A setting that the plan derives has no default, so that unset and chosen stay distinct. Validation is strict, and
expressed only in what a CRD can say, so that `clearance check` and the API server accept the same objects.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from clearance.values import DRIVER_PATTERN

GROUP = "serving.clearance.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "InferenceService"
PLURAL = "inferenceservices"

MAX_INT = 2**31 - 1

Count = Annotated[int, Field(ge=1, le=MAX_INT)]
Ranks = Annotated[int, Field(ge=1, le=1024)]
Sizes = Annotated[list[Count], Field(max_length=1024)]
Name = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
# A leading dash would turn a value into a flag.
Text = Annotated[str, Field(max_length=1024, pattern=r"^[^-\x00-\x20][^\x00-\x1f]*$")]
Word = Annotated[str, Field(max_length=128, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.+]*$")]
Argument = Annotated[str, Field(max_length=65536, pattern=r"^[^\x00]*$")]
Tokens = Count | Annotated[str, Field(max_length=16, pattern=r"^([0-9]+[KMGT]?|[0-9]+(\.[0-9]+)?[kmgt])$")]
Length = Count | Annotated[str, Field(max_length=16, pattern=r"^(auto|[0-9]+[KMGT]?|[0-9]+(\.[0-9]+)?[kmgt])$")]
Object = dict[str, Any]
Objects = Annotated[list[Object], Field(max_length=256)]
Strings = Annotated[dict[str, str], Field(max_length=256)]
Mode = Literal[
    "NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE",
    "none", "piecewise", "full", "full_decode_only", "full_and_piecewise",
]  # fmt: skip


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        strict=True,
        defer_build=True,
    )


class SecretRef(Section):
    name: Name = Field(description="A Secret in the same namespace.")
    key: Annotated[str, Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")] = Field(
        default="token", description="The key in that Secret."
    )


class ConfigMapRef(Section):
    name: Name = Field(description="A ConfigMap in the same namespace, as `clearance facts` writes it.")


class Model(Section):
    source: Text = Field(
        description="A hub id, hf://id:revision, pvc://claim/path, oci://image, s3:// or gs://, or an absolute path."
    )
    revision: Text | None = Field(default=None, description="A branch, tag or commit on the hub.")
    served_name: Text | None = Field(
        default=None, description="The model's name in the API. Unset: the source, or for hf:// the hub id."
    )
    token_secret_ref: SecretRef | None = Field(default=None, description="The hub token for a gated or private model.")
    id: Text | None = Field(default=None, description="The hub model that the source is a copy of. Its facts are used.")
    config_map_ref: ConfigMapRef | None = Field(
        default=None, description="Facts for a model that the hub cannot describe."
    )


class AdapterSpec(Section):
    name: Text = Field(description="The adapter's name in the API, which a request gives as its model.")
    source: Text = Field(description="A hub id, hf://id:revision, pvc://claim/path, oci://image or an absolute path.")
    revision: Text | None = Field(default=None, description="A branch, tag or commit on the hub.")


class Engine(Section):
    name: Literal["vllm", "clearance"] = Field(description="Upstream vLLM, or Clearance's own engine.")
    version: Word | None = Field(
        default=None, description="The vLLM release. Unset: read from an official image's tag."
    )
    image: Text | None = Field(default=None, description="The container image. Unset: the engine's official one.")
    args: Annotated[list[Argument], Field(max_length=512)] = Field(
        default=[], description="Any `vllm serve` flags. They are checked by the same rules as the fields."
    )
    api_key_secret_ref: SecretRef | None = Field(default=None, description="The key that clients must send.")


class HardwareSpec(Section):
    accelerator: Word | None = Field(
        default=None,
        description="A GPU such as H100-80GB, or cpu-x86_64 or cpu-aarch64. Unset: any GPU node that passes.",
    )
    count: Annotated[int, Field(ge=0, le=1024)] | None = Field(
        default=None, description="GPUs in each pod. Unset: what the parallelism needs."
    )
    resource_name: Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9][-a-z0-9.]*/[-A-Za-z0-9_.]+$")] | None = (
        Field(
            default=None,
            description="The resource to request, such as a MIG slice. Unset: amd.com/gpu for an AMD accelerator, "
            "else nvidia.com/gpu.",
        )
    )
    memory: Annotated[str, Field(max_length=16, pattern=r"^[1-9][0-9]*(\.[0-9]+)?[MGT]i?$")] | None = Field(
        default=None,
        description="The memory of one device, such as 40Gi, where the accelerator's name does not tell it.",
    )
    driver_version: Annotated[str, Field(max_length=19, pattern=DRIVER_PATTERN)] | None = Field(
        default=None,
        description='The GPU driver on the nodes, such as "570.133.20". Unset: from their labels, if they have any.',
    )
    placement: Literal["Auto", "Manual"] | None = Field(
        default=None,
        description="Unset or Auto: the operator holds the pods to nodes that pass its checks. Manual: it adds no "
        "affinity or selector to the pod's own.",
    )


class Parallelism(Section):
    tensor: Ranks | None = Field(default=None, description="Ranks that share each layer.")
    pipeline: Ranks | None = Field(default=None, description="Pipeline stages.")
    data: Ranks | None = Field(default=None, description="Copies of the model in one replica.")
    nodes: Ranks | None = Field(
        default=None,
        description="Pods in one replica, which share its ranks evenly. Above 1 it runs as a LeaderWorkerSet.",
    )
    expert: bool | None = Field(
        default=None, description="Give each rank whole experts instead of a slice of every expert."
    )


class EncoderSpec(Section):
    cudagraph: bool | None = Field(default=None, description="Capture graphs of the vision encoder.")
    token_budgets: Sizes | None = Field(
        default=None, description="Encoder output tokens of each graph. Unset: inferred."
    )
    max_items_per_batch: Count | None = Field(default=None, description="The most images in one replay.")


class Compilation(Section):
    cudagraph_mode: Mode | None = Field(default=None, description="Which steps replay a graph.")
    capture_sizes: Sizes | None = Field(default=None, description="The batch sizes to capture, in tokens.")
    max_capture_size: Count | None = Field(default=None, description="The largest size to capture, in tokens.")
    encoder: EncoderSpec = Field(default_factory=EncoderSpec, description="Graphs of the vision encoder.")


class Speculative(Section):
    method: Word | None = Field(default=None, description="Such as ngram, draft_model, eagle3 or mtp.")
    num_tokens: Annotated[int, Field(ge=1, le=1024)] | None = Field(default=None, description="Draft tokens in a step.")
    model: Text | None = Field(
        default=None, description="The draft model, for a method that needs one; a source like the model's."
    )
    enforce_eager: bool | None = Field(default=None, description="Run the drafter without graphs.")


Rules = Annotated[list[Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x20,]+$")]], Field(max_length=64)]


class Admission(Section):
    strict: bool = Field(default=False, description="Deny adjustments too.")
    waive: Rules = Field(
        default=[], description="Rule ids whose errors become warnings. `RULE:--flag` waives a rule for one flag."
    )
    silence: Rules | None = Field(
        default=None,
        description="Rule ids, or `RULE:--flag`, whose warnings are only counted. An error is still shown.",
    )


class Rollout(Section):
    auto_rollback: bool = Field(default=True, description="Bring back the last good revision when a new one fails.")
    surge: bool = Field(default=False, description="Start a new pod before an old one stops. It needs a spare GPU.")
    verify: Literal["Auto", "Require", "Skip"] = Field(
        default="Auto",
        description="Check a new pod's answers before it gets traffic. Auto holds back a pod that is shown to be "
        "wrong, and Require any that is not shown to be right.",
    )
    startup_timeout_seconds: Annotated[int, Field(ge=1, le=86400)] = Field(
        default=1800, description="How long a pod may take to load its model and be verified."
    )
    drain_seconds: Annotated[int, Field(ge=0, le=86400)] = Field(
        default=60, description="How long running requests may take to finish when a pod stops."
    )


class Cache(Section):
    claim_name: Name = Field(description="A PersistentVolumeClaim for weights and compile caches.")


class Pod(Section):
    env: Objects = Field(default=[], description="Variables of the engine's container.")
    env_from: Objects = Field(default=[], description="Sources of variables for the engine's container.")
    resources: Object = Field(default={}, description="Requests and limits of the engine's container.")
    volumes: Objects = Field(default=[], description="Volumes of the pod.")
    volume_mounts: Objects = Field(default=[], description="Mounts of the engine's container.")
    labels: Strings = Field(default={}, description="Labels of the pod.")
    annotations: Strings = Field(default={}, description="Annotations of the pod.")
    node_selector: Strings = Field(default={}, description="Labels that the node must have.")
    affinity: Object = Field(default={}, description="Affinity of the pod.")
    tolerations: Objects = Field(default=[], description="Tolerations of the pod.")
    service_account_name: Name | None = Field(default=None, description="The pod's service account.")
    sidecars: Objects = Field(default=[], description="Containers that run beside the engine.")
    proxy_port: Annotated[int, Field(ge=1, le=65535)] | None = Field(
        default=None, description="The port of a sidecar in front of the engine. The Service then reaches only that."
    )
    init_containers: Objects = Field(default=[], description="Containers that run before the engine.")
    image_pull_secrets: Objects = Field(default=[], description="Secrets for pulling images.")
    security_context: Object = Field(default={}, description="The pod's security context.")
    runtime_class_name: Name | None = Field(default=None, description="The pod's runtime class.")
    priority_class_name: Name | None = Field(default=None, description="The pod's priority class.")
    topology_spread_constraints: Objects = Field(
        default=[],
        description="How replicas are spread. One with no labelSelector counts this service's replicas. "
        "Unset: over hosts and zones, where there is room.",
    )
    scheduler_name: Name | None = Field(default=None, description="The scheduler that places the pod.")
    resource_claims: Objects = Field(
        default=[],
        description="Claims of dynamic resource allocation. They supply the GPUs, unless hardware.resourceName or "
        "pod.resources names the GPUs' resource.",
    )
    host_ipc: bool | None = Field(
        default=None, alias="hostIPC", description="Share the node's IPC namespace, and so its /dev/shm."
    )


class ServiceSpec(Section):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = Field(
        default="ClusterIP", description="The Service's type. The last two reach beyond the cluster."
    )
    labels: Strings = Field(default={}, description="Labels of the Service, beside those that it inherits.")
    annotations: Strings = Field(default={}, description="Annotations of the Service.")


# As the CRDs of the Gateway API and its Inference Extension have them.
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
ApiGroup = Annotated[str, Field(max_length=253, pattern=f"^({_DNS_NAME})?$")]
ApiKind = Annotated[str, Field(max_length=63, pattern=r"^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$")]
Referent = Annotated[str, Field(min_length=1, max_length=253)]
Namespace = Annotated[str, Field(max_length=63, pattern=f"^{_DNS_LABEL}$")]
SectionName = Annotated[str, Field(max_length=253, pattern=f"^{_DNS_NAME}$")]
Hostname = Annotated[str, Field(max_length=253, pattern=rf"^(\*\.)?{_DNS_NAME}$")]
Timeout = Annotated[str, Field(max_length=28, pattern=r"^(GatewayDefault|([0-9]{1,5}(h|m|s|ms)){1,4})$")]
PortNumber = Annotated[int, Field(ge=1, le=65535)]


class ParentRef(Section):
    name: Referent = Field(description="The Gateway's name.")
    namespace: Namespace | None = Field(default=None, description="Its namespace. Unset: this one.")
    section_name: SectionName | None = Field(default=None, description="One of its listeners. Unset: all.")
    port: PortNumber | None = Field(default=None, description="Only its listeners on this port.")
    group: ApiGroup | None = Field(default=None, description="Its API group. Unset: gateway.networking.k8s.io.")
    kind: ApiKind | None = Field(default=None, description="Its kind. Unset: Gateway.")


class HttpRoute(Section):
    parent_refs: Annotated[list[ParentRef], Field(min_length=1, max_length=32)] = Field(
        description="The Gateways that publish the model."
    )
    hostnames: Annotated[list[Hostname], Field(max_length=16)] = Field(
        default=[], description="The hosts to answer for. Unset: all that the listeners take."
    )
    timeout: Timeout = Field(
        default="0s",
        description="The longest request, such as 10m. 0s is no limit. GatewayDefault sets none, for a gateway "
        "that supports no timeouts.",
    )


class PickerPort(Section):
    number: PortNumber = Field(description="The port of the picker's Service.")


class EndpointPickerRef(Section):
    name: Referent = Field(description="The picker's Service, in this namespace.")
    port: PickerPort | None = Field(default=None, description="Its port, which a Service needs.")
    failure_mode: Literal["FailOpen", "FailClose"] | None = Field(
        default=None, description="Whether requests pass while the picker is down. Unset: FailClose."
    )
    group: ApiGroup | None = Field(default=None, description="Its API group. Unset: the core one.")
    kind: ApiKind | None = Field(default=None, description="Its kind. Unset: Service.")


class InferencePool(Section):
    endpoint_picker_ref: EndpointPickerRef | None = Field(
        default=None, description="The endpoint picker, which you deploy. Most gateways need one."
    )


class Routing(Section):
    http_route: HttpRoute | None = Field(
        default=None, description="An HTTPRoute for /v1, to the pool if there is one, else to the Service."
    )
    inference_pool: InferencePool | None = Field(default=None, description="An InferencePool of the pods that serve.")


class Spec(Section):
    model: Model = Field(description="What to serve.")
    adapters: Annotated[list[AdapterSpec], Field(max_length=32)] = Field(
        default=[], description="LoRA adapters, served beside the model."
    )
    engine: Engine = Field(description="What serves it.")
    hardware: HardwareSpec = Field(default_factory=HardwareSpec, description="What it runs on.")
    replicas: Annotated[int, Field(ge=0, le=10000)] = Field(default=1, description="Pods, or groups of pods, to run.")
    dtype: Literal["auto", "half", "float16", "bfloat16", "float", "float32"] | None = Field(
        default=None,
        description="The type of the weights and activations. On a CPU, Clearance's engine only stores in it.",
    )
    quantization: Word | None = Field(
        default=None,
        description="For Clearance's engine, int8 or int4, to quantise the weights as they load; for vLLM, one of its "
        "methods. A quantised checkpoint needs none.",
    )
    kv_cache_dtype: Word | None = Field(default=None, description="The type of the KV cache, such as auto or fp8.")
    max_model_len: Length | None = Field(
        default=None,
        description="The longest context, in tokens: 16384, 16K (16,384), 16k (16,000), or auto for what fits.",
    )
    max_num_seqs: Count | None = Field(default=None, description="The most requests in a step.")
    max_num_batched_tokens: Tokens | None = Field(default=None, description="The most tokens in a step.")
    attention_backend: Word | None = Field(
        default=None, description="One of vLLM's backends; for Clearance's engine, CPU, TRITON or TORCH."
    )
    gpu_memory_utilization: Annotated[float, Field(gt=0, le=1)] | None = Field(
        default=None, description="The share of each GPU's memory, or on a CPU of the memory limit, to use."
    )
    enforce_eager: bool | None = Field(default=None, description="Capture no graphs.")
    parallelism: Parallelism = Field(default_factory=Parallelism, description="How a replica splits the model.")
    compilation: Compilation = Field(default_factory=Compilation, description="Graphs.")
    speculative: Speculative | None = Field(default=None, description="Speculative decoding.")
    admission: Admission = Field(default_factory=Admission, description="How findings are judged.")
    rollout: Rollout = Field(default_factory=Rollout, description="How a change reaches the pods.")
    cache: Cache | None = Field(default=None, description="Where downloads are kept between starts.")
    service: ServiceSpec = Field(default_factory=ServiceSpec, description="The Service in front of the pods.")
    routing: Routing = Field(default_factory=Routing, description="How a gateway reaches the pods.")
    pod: Pod = Field(default_factory=Pod, description="Additions to the pod, in Kubernetes' own shapes.")
