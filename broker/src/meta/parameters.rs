//! Runtime parameters: named values that other parts of the node, or applications, keep in the metadata.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, Name, Topology, Vhost};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty for a global parameter.
    pub component: Name,
    pub name: Name,
    /// JSON text, which only its component reads.
    pub value: String,
    /// With whose rights it acts.
    pub set_by: Author,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    CookieHolder,
    User { name: Name, incarnation: u64 },
}

/// By component and name.
pub(super) type Parameters = OrdMap<(Name, Name), Arc<Parameter>>;

/// Without the value, which may hold passwords.
impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parameter")
            .field("component", &self.component)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl Parameter {
    pub(super) fn key(&self) -> (Name, Name) {
        (self.component.clone(), self.name.clone())
    }
}

impl Vhost {
    /// In order of component and name.
    pub fn parameters(&self) -> impl Iterator<Item = &Arc<Parameter>> {
        self.parameters.values()
    }

    pub fn parameter(&self, component: &str, name: &str) -> Option<&Arc<Parameter>> {
        self.parameters.get(&(component.into(), name.into()))
    }
}

impl Topology {
    /// In order of name.
    pub fn global_parameters(&self) -> impl Iterator<Item = &Arc<Parameter>> {
        self.parameters.values()
    }

    pub fn global_parameter(&self, name: &str) -> Option<&Arc<Parameter>> {
        self.parameters.get(&(Name::default(), name.into()))
    }

    pub(super) fn judge_parameter(&self, vhost: Option<&str>, key: (Name, Name), new: Option<&Parameter>) -> Verdict {
        let parameters = match vhost {
            Some(vhost) => &self.existing_vhost(vhost)?.parameters,
            None => &self.parameters,
        };
        unchanged_if(parameters.get(&key).map(Arc::as_ref) == new)
    }

    pub(super) fn parameters_mut(&mut self, vhost: Option<&str>) -> &mut Parameters {
        match vhost {
            Some(vhost) => &mut self.vhost_mut(vhost).parameters,
            None => &mut self.parameters,
        }
    }

    pub(super) fn set_parameter(&mut self, vhost: Option<&str>, parameter: Arc<Parameter>) -> Applied {
        Applied::replacing(self.parameters_mut(vhost).insert(parameter.key(), parameter))
    }
}
