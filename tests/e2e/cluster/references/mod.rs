//! Certificates and security group rules.

mod custom_resources;
mod filling_in;
mod following;
mod successors;
