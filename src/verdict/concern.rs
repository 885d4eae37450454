//! The codes that classify arnhook's warnings.

use serde::Serialize;

/// The subject of a warning. It serializes to one of the stable codes that `docs/reference/check.md` lists.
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
    /// Only the webhook server reports `CrdUnread` and `HttpListenerLost`. The CLI does not.
    CrdUnread,
    HttpListenerLost,
    HostNotCovered,
    SeveralCertificates,
    LoadBalancerNameIgnored,
    LoadBalancerNameInvalid,
    /// Only `arnhook status` reports `ServiceMissing` and `BeingDeleted`.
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
