/// An address or an instance that is registered in a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: String,
    pub port: Option<i32>,
    pub zone: Option<String>,
    pub quic_server_id: Option<String>,
    /// It is draining, or its instance has stopped.
    pub is_leaving: bool,
    /// AWS's word for its health, and the code of its reason.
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

/// Why an [`OwnSource`] could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnUnreadable {
    pub cause: String,
    /// Whether arnhook lacks the permission to list those objects.
    pub is_forbidden: bool,
}
