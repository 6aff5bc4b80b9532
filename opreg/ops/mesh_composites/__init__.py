"""What is built on the basic collectives: those fused with other work, expert routing, halos and sockets."""

from opreg.ops.mesh_composites.experts import (
    all_to_all_combine,
    all_to_all_dispatch,
    moe_expert_token_remap,
    moe_routing_remap,
)
from opreg.ops.mesh_composites.latency import reduce_to_root
from opreg.ops.mesh_composites.sockets import (
    MeshCoreCoord,
    MeshSocket,
    SocketConfig,
    SocketConnection,
    SocketEndpoint,
    SocketMemoryConfig,
    create_socket_pair,
)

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
