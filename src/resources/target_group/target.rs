//! The targets of a target group, and the Kubernetes objects that show which targets belong to this cluster.

/// An IP address or an instance that is registered in a target group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: String,
    pub port: Option<i32>,
    pub zone: Option<String>,
    pub quic_server_id: Option<String>,
    /// Whether the target is draining, or its instance has stopped.
    pub is_leaving: bool,
    /// The target's health state as AWS reports it, such as `healthy`. `reason` holds AWS's reason code.
    pub state: String,
    pub reason: Option<String>,
}

impl Target {
    pub fn is_healthy(&self) -> bool {
        self.state == "healthy"
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.id, self.port) == (&other.id, other.port)
    }

    #[cfg(test)]
    pub fn example(id: &str, state: &str) -> Self {
        Self {
            id: id.into(),
            port: Some(80),
            zone: None,
            quic_server_id: None,
            is_leaving: state == "draining",
            state: state.into(),
            reason: None,
        }
    }
}

/// The Kubernetes objects that show which targets are this cluster's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnSource {
    /// The EndpointSlices of the Service with this name, in the binding's namespace.
    Service(String),
    Nodes,
}

/// The reason why arnhook could not list the EndpointSlices or Nodes that show this cluster's targets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnUnreadable {
    pub cause: String,
    /// Whether arnhook lacks the RBAC permission to list the EndpointSlices or Nodes.
    pub is_forbidden: bool,
}
