use serde::Serialize;

/// What a warning is about. Serialised, it is the stable code that `docs/reference/check.md` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    UnknownAnnotation,
    MisplacedAnnotation,
    ValueReplaced,
    ValueKept,
    NameOverruled,
    Rebind,
    RebindTo,
    AwaitsRebind,
    StackLabel,
    AutoModeDeletesGroup,
    AutoModeTag,
    Policy,
    PolicyUnchecked,
    HealthCheckPort,
    RuleAcrossVpcs,
    CertificateTagsUnread,
    /// These two are only from the server.
    CrdUnread,
    HttpListenerLost,
    HostNotCovered,
    SeveralCertificates,
    LoadBalancerNameIgnored,
    LoadBalancerNameInvalid,
    /// These two are only from `status`.
    ServiceMissing,
    BeingDeleted,
    ServiceRenamed,
    ServicePort,
    ServiceType,
    RulePort,
    NotFromPlan,
    BecomesAmbiguous,
    GroupChanges,
    CertificateChanges,
    GroupOutage,
    CertificateOutage,
    RuleOutage,
}

impl Concern {
    pub fn is_outage(self) -> bool {
        matches!(
            self,
            Self::GroupOutage | Self::CertificateOutage | Self::RuleOutage
        )
    }
}
