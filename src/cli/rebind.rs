//! The flags of `arnhook rebind`.

use clap::Args;
use clap::builder::BoolishValueParser;

use super::object_name::ObjectName;
use super::parsers::group_arn;
use super::shared::SurveyArgs;
use crate::resources::target_group::GroupArn;

pub const HELP: &str = "\
Example:
  arnhook rebind shop/web

The command only sets an annotation, and the arnhook server then recreates the binding, so it is
safe to interrupt. Exits 0 once the new binding exists, 1 when the rebind is refused, 2 when an
error or a timeout left the result unknown.";

#[derive(Args)]
pub struct RebindArgs {
    /// TargetGroupBinding to move: NAME or NAMESPACE/NAME
    #[arg(value_parser = ObjectName::parse)]
    pub name: ObjectName,
    /// Target group to move the binding to, which must match the binding's name or tag selector [default: the target
    /// group that the selector resolves to]
    #[arg(long, value_name = "ARN", value_parser = group_arn)]
    pub to: Option<GroupArn>,
    /// Print the rebind that would be requested, and change nothing
    #[arg(long, env = "ARNHOOK_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Do not ask for confirmation, even if the target group may belong to another cluster
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub survey: SurveyArgs,
}
