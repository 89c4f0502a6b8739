//! Routing within one snapshot of the topology, remembering the last exchange and the last result.

use leveret_protocol::hot::Route;
use smallvec::SmallVec;

use crate::Error;
use crate::ids::QueueId;
use crate::message::Head;
use crate::meta::Topology;
use crate::ops::Session;
use crate::routing::Router;

pub struct Routes<'t> {
    topology: &'t Topology,
    router: Option<Router<'t>>,
    /// The exchange that `router` is for, and the key that gave `queues`.
    route: SmallVec<[u8; 128]>,
    /// Whether the same route is sure to give the same queues.
    repeatable: bool,
    queues: Vec<QueueId>,
}

impl<'t> Routes<'t> {
    pub fn new(topology: &'t Topology) -> Self {
        Self { topology, router: None, route: SmallVec::new(), repeatable: false, queues: Vec::new() }
    }

    #[inline]
    pub fn queues(&mut self, session: &Session, head: &Head) -> Result<&[QueueId], Error> {
        if !self.repeatable || *self.route != *head.route {
            self.look_up(session, head)?;
        }
        Ok(&self.queues)
    }

    fn look_up(&mut self, session: &Session, head: &Head) -> Result<(), Error> {
        let (exchange, key) = Route(head.route).parts();
        let router = match &self.router {
            Some(router) if Route(&self.route).parts().0 == exchange => router,
            _ => self.router.insert(session.router(self.topology, exchange)?),
        };
        self.queues.clear();
        router.route(key, head.properties, &mut self.queues);
        self.repeatable = !router.reads_headers();
        self.route.clear();
        self.route.extend_from_slice(head.route);
        Ok(())
    }
}
