//! The routes for vhosts, users, permissions and limits.

pub mod limits;
pub mod permissions;
pub mod users;
pub mod vhosts;

use axum::Router;
use serde::Deserialize;

pub fn routes() -> Router {
    limits::routes().merge(permissions::routes()).merge(users::routes()).merge(vhosts::routes())
}

#[derive(Deserialize)]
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
