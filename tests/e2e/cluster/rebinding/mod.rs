//! Noticing a replaced target group, and moving the binding to the new group.

mod faults;
mod free_groups;
mod new_binding;
mod rebind_to;
mod replacement;
mod simulation;
mod unwanted;
mod waiting;
mod watch;
