//! Runtime parameters: named values that other parts of the node, or applications, keep in the metadata.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use leveret_protocol::{FieldTable, ReplyCode};
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, Name, Topology, Vhost};
use crate::Error;

/// Of the parameters that are flows.
pub const FLOW_COMPONENT: &str = "flow";

/// Flows, and what goes with them, such as `flow-template`.
pub fn is_about_flows(component: &str) -> bool {
    component.split('-').next() == Some(FLOW_COMPONENT)
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty for a global parameter.
    pub component: Name,
    pub name: Name,
    /// JSON text, which only its component reads.
    pub value: String,
    /// With whose rights it acts.
    pub set_by: Author,
    pub edition: Option<Edition>,
}

/// For a value that is read, changed and written back.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    /// It is refused as locked unless this is one more than that of the parameter it replaces.
    pub number: u64,
    /// For the history, which leaves out a change that has none.
    pub notes: Option<FieldTable>,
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

    pub(super) fn judge_parameter(&self, vhost: Option<&str>, key: (Name, Name), new: Option<&Parameter>) -> Verdict {
        let parameters = match vhost {
            Some(vhost) => &self.existing_vhost(vhost)?.parameters,
            None => &self.parameters,
        };
        let old = parameters.get(&key).map(Arc::as_ref);
        let number = |parameter: Option<&Parameter>| Some(parameter?.edition.as_ref()?.number);
        if old != new && number(new).is_some_and(|new| new.checked_sub(1) != number(old).or(Some(0))) {
            return Err(Error::new(
                ReplyCode::ResourceLocked,
                format!("{} '{}' has been changed meanwhile", key.0, key.1),
            ));
        }
        unchanged_if(old == new)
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
