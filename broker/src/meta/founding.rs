//! What a new cluster begins with.

use super::{Change, Hashing, PasswordHash, Permission, QueueKind, User, UserUpdate, VhostUpdate};

/// The first vhost, and the first user, who has permissions there.
#[derive(Clone)]
pub struct Defaults {
    pub vhost: String,
    pub queue_type: QueueKind,
    pub user: String,
    pub password: String,
    pub tags: Vec<String>,
    pub permission: Permission,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            queue_type: QueueKind::Classic,
            user: User::GUEST.into(),
            password: "guest".into(),
            tags: vec!["administrator".into()],
            permission: Permission::full(),
        }
    }
}

/// For the founder, which has that name and address.
pub fn first_changes(name: &str, address: &str, defaults: Option<Defaults>) -> Vec<Change> {
    let mut changes = vec![
        Change::AddMember { name: name.into(), address: address.into(), join_token: 0 },
        Change::SetClusterName { name: name.into() },
    ];
    if let Some(Defaults { vhost, queue_type, user, password, tags, permission }) = defaults {
        let (name, description) = (vhost[..].into(), Some("Default virtual host".into()));
        let password = Some(PasswordHash::new(Hashing::default(), password.as_bytes()));
        changes.extend([
            Change::PutVhost(VhostUpdate {
                name,
                description,
                default_queue_type: Some(queue_type),
                ..Default::default()
            }),
            Change::PutUser(UserUpdate { name: user[..].into(), password, tags: Some(tags), must_exist: None }),
            Change::SetPermission { vhost: vhost.into(), user: user.into(), permission },
        ]);
    }
    changes
}
