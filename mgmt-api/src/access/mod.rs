//! The routes for vhosts, users, permissions and limits.

pub mod limits;
pub mod permissions;
pub mod users;
pub mod vhosts;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::openapi::Routes;

pub fn routes() -> Routes {
    vhosts::routes().merge(users::routes()).merge(permissions::routes()).merge(limits::routes())
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of tags, or one string with commas between them")]
enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::List(tags) => tags,
            Self::Joined(tags) => {
                tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(Into::into).collect()
            }
        }
    }
}
