/// An address or an instance that is registered in a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: String,
    pub port: Option<i32>,
    pub zone: Option<String>,
    pub quic_server_id: Option<String>,
    /// It is draining, or its instance has stopped.
    pub is_leaving: bool,
}
