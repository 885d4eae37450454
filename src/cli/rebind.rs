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

It only sets an annotation, so interrupting it loses nothing. Exits 0 once the new binding exists, 1
when the rebind is refused, 2 when it could not tell or the time ran out.";

#[derive(Args)]
pub struct RebindArgs {
    /// The binding: NAME or NAMESPACE/NAME
    #[arg(value_parser = ObjectName::parse)]
    pub name: ObjectName,
    /// The group to move it to, which its selector must match [default: the one that the selector means]
    #[arg(long, value_name = "ARN", value_parser = group_arn)]
    pub to: Option<GroupArn>,
    /// Say what would be asked for, and write nothing
    #[arg(long, env = "ARNHOOK_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Do not ask first, even if the group may be another cluster's
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub survey: SurveyArgs,
}
