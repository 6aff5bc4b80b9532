"""What is built on the basic collectives: those fused with other work, expert routing, halos and sockets."""

from opreg.ops.mesh_composites.experts import *
from opreg.ops.mesh_composites.latency import reduce_to_root
from opreg.ops.mesh_composites.sockets import *

__all__ = [
    "MeshCoreCoord",
    "MeshSocket",
    "SocketConfig",
    "SocketConnection",
    "SocketEndpoint",
    "SocketMemoryConfig",
    "all_to_all_combine",
    "all_to_all_dispatch",
    "create_socket_pair",
    "moe_expert_token_remap",
    "moe_routing_remap",
    "reduce_to_root",
]
