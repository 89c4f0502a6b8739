//! The logins of browsers that were ended before their time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Topology;
use super::change::{Verdict, unchanged_if};

/// A user who logs out more often than this within a login's lifetime ends the logins before those too.
const MOST_LISTED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LoginId {
    /// In milliseconds since 1970.
    pub expires: u64,
    pub nonce: u64,
}

/// Of one user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedLogins {
    /// Every login that expires by then.
    through: u64,
    /// In order.
    later: Vec<LoginId>,
}

impl EndedLogins {
    pub fn contains(&self, login: LoginId) -> bool {
        login.expires <= self.through || self.later.contains(&login)
    }

    fn add(&mut self, login: LoginId) {
        self.later.insert(self.later.partition_point(|other| *other < login), login);
        if self.later.len() > MOST_LISTED {
            self.through = self.later.remove(0).expires;
        }
    }
}

impl Topology {
    pub(super) fn judge_end_login(&self, user: &str, login: LoginId) -> Verdict {
        unchanged_if(self.user(user).is_none_or(|user| user.ended_logins.contains(login)))
    }

    pub(super) fn end_login(&mut self, user: &str, login: LoginId) {
        if let Some(user) = self.users.get_mut(user) {
            Arc::make_mut(user).ended_logins.add(login);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ended_login_comes_back_when_there_are_too_many_to_list() {
        let login = |expires| LoginId { expires, nonce: 7 };
        let mut ended = EndedLogins::default();
        (1..=1000).for_each(|expires| ended.add(login(2 * expires)));
        assert_eq!(ended.later.len(), MOST_LISTED);
        assert!((1..=1000).all(|expires| ended.contains(login(2 * expires))));
        assert!(!ended.contains(login(1999)));
    }
}
