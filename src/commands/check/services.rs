//! Checks each binding against the Service that it refers to, if that Service is among the given manifests.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use serde_json::Value;

use super::entry::Entry;
use crate::commands::input::Location;
use crate::kinds::binding::Binding;
use crate::kinds::binding::service_fit::{Demand, ServiceSpec};
use crate::text::Quoted;
use crate::verdict::Concern;

/// The Services in the given manifests, keyed by namespace and then by name.
#[derive(Default)]
pub struct Services(HashMap<String, BTreeMap<String, ServiceSpec>>);

impl Services {
    pub fn add(&mut self, location: Location, service: &Value) {
        if let Some(spec) = ServiceSpec::read(&service["spec"]) {
            self.0
                .entry(location.namespace)
                .or_default()
                .insert(location.name, spec);
        }
    }

    /// Warns if a binding does not fit its Service. A Service that is missing from the input causes no warning unless
    /// it seems to have been renamed, because another chart may create it.
    pub fn judge(&self, binding: &Binding<'_>, target_type: Option<&str>, entry: &mut Entry) {
        let (Some(services), Some(name)) =
            (self.0.get(&entry.location.namespace), binding.service())
        else {
            return;
        };
        let misfit = match services.get(name) {
            Some(service) => Demand::of(binding).misfit(name, service, target_type),
            None => renamed(services, name, &entry.location.name).map(|renamed| {
                let text = format!(
                    "spec.serviceRef.name is {}, but the Service in the input is called {}. Kustomize's namePrefix and nameSuffix \
                     do not update spec.serviceRef.name unless a nameReference lists it",
                    Quoted(name),
                    Quoted(renamed)
                );
                (Concern::ServiceRenamed, text)
            }),
        };
        if let Some((concern, warning)) = misfit {
            entry.warn(concern, warning);
        }
    }
}

/// Finds the Service `name` after Kustomize has renamed it, by trying the prefixes and suffixes of the binding's name.
fn renamed<'a>(
    services: &'a BTreeMap<String, ServiceSpec>,
    name: &str,
    binding: &str,
) -> Option<&'a str> {
    const MAX_NAME_BYTES: usize = 63;
    (0..binding.len().min(MAX_NAME_BYTES)).find_map(|length| {
        let start = format!("{}{name}", binding.get(..length)?);
        let from_there =
            services.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
        let mut suffixes =
            from_there.map_while(|(service, _)| Some((service, service.strip_prefix(&start)?)));
        let (service, _) = suffixes.find(|(_, suffix)| binding.ends_with(suffix))?;
        Some(service.as_str())
    })
}
