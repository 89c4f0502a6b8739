//! The routes, and the OpenAPI document that is made from their handlers' types.
//!
//! Only a handler whose arguments are all [`Input`]s and whose result is an [`Output`] can be given a route, so the
//! document cannot miss one. It is made when asked for, and takes no memory until then.

mod operation;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};
use axum::{Extension, Router};
use serde_json::{Value, json};

pub use self::operation::{Input, Operation, Output};
use self::operation::{Schemas, Typed};
use crate::VERSION;
use crate::error::Failure;

/// Paths are below `/api`.
#[derive(Default)]
pub struct Routes {
    tag: &'static str,
    router: Router,
    entries: Vec<Entry>,
}

struct Entry {
    method: Method,
    path: String,
    tag: &'static str,
    summary: &'static str,
    describe: fn(&mut Operation),
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<H, T>(mut self, path: &str, handler: H, summary: &'static str) -> Self
        where
            H: Handler<T, ()> + Typed<T>,
            T: 'static,
        {
            let (method, tag) = (Method::$method, self.tag);
            self.entries.push(Entry { method, path: path.into(), tag, summary, describe: H::describe });
            Self { router: self.router.route(path, on(MethodFilter::$method, handler)), ..self }
        }
    )*};
}

impl Routes {
    /// The tag is the heading under which the document groups them.
    pub fn new(tag: &'static str) -> Self {
        Self { tag, ..Self::default() }
    }

    methods!(get GET, put PUT, post POST, patch PATCH, delete DELETE);

    /// Gives the routes so far an `Extension`, by which a handler that serves several tells them apart.
    pub fn with(self, value: impl Clone + Send + Sync + 'static) -> Self {
        Self { router: self.router.route_layer(Extension(value)), ..self }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.entries.extend(other.entries);
        Self { router: self.router.merge(other.router), ..self }
    }

    pub fn into_router(self) -> Router {
        self.router
    }

    pub fn document(&self) -> Value {
        let (mut schemas, mut paths) = (Schemas::new(), json!({}));
        for Entry { method, path, tag, summary, describe } in &self.entries {
            let fields = json!({ "operationId": operation_id(method, path), "tags": [tag], "summary": summary });
            let mut operation = Operation::new(method, path, fields, &mut schemas);
            describe(&mut operation);
            operation.answer::<Failure>("default", "The request failed, and changed nothing unless the status is 503");
            paths[format!("/api{path}")][method.as_str().to_lowercase()] = operation.into_fields();
        }
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Leveret's management API", "version": VERSION },
            "security": [{ "basic": [] }],
            "paths": paths,
            "components": {
                "securitySchemes": { "basic": { "type": "http", "scheme": "basic" } },
                "schemas": schemas.into_components(),
            },
        })
    }
}

/// Such as `get_queues_by_vhost_by_name`.
fn operation_id(method: &Method, path: &str) -> String {
    method.as_str().to_lowercase() + &path.replace(['/', '-', '.'], "_").replace('{', "by_").replace('}', "")
}
