//! What the arguments and the result of a handler say about its operation.

use axum::extract::Path;
use axum::http::{Method, StatusCode};
use axum::{Extension, Json};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::error::ApiResult;
use crate::tables::Object;

const JSON: &str = "application/json";

/// An argument of a handler. By default it adds nothing.
pub trait Input {
    fn describe(_: &mut Operation) {}
}

pub trait Output {
    fn describe(operation: &mut Operation);
}

/// `T` is axum's list of the handler's arguments.
pub trait Typed<T> {
    fn describe(operation: &mut Operation);
}

/// A type can read more than it writes, so only answers have named schemas, and requests are spelt out in place.
pub struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

pub struct Operation<'a> {
    method: &'a Method,
    fields: Value,
    parameters: Vec<Value>,
    schemas: &'a mut Schemas,
}

impl Schemas {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().with(|it| it.inline_subschemas = true).into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }

    pub fn into_components(mut self) -> Object {
        self.answers.take_definitions(true)
    }
}

impl<'a> Operation<'a> {
    pub(super) fn new(method: &'a Method, path: &str, fields: Value, schemas: &'a mut Schemas) -> Self {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
        Self { method, fields, parameters: names.map(parameter).collect(), schemas }
    }

    pub(super) fn into_fields(mut self) -> Value {
        self.fields["parameters"] = self.parameters.into();
        self.fields
    }

    /// Each field of `T` is a parameter.
    pub fn query<T: JsonSchema>(&mut self) {
        let whole = self.schemas.requests.subschema_for::<T>().to_value();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            let is_required = whole["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
            let mut parameter = json!({ "name": name, "in": "query", "required": is_required, "schema": schema });
            if let Some(description) = schema.get("description") {
                parameter["description"] = description.clone();
            }
            self.parameters.push(parameter);
        }
    }

    pub fn body<T: JsonSchema>(&mut self, media_type: &str) {
        let schema = self.schemas.requests.subschema_for::<T>();
        self.fields["requestBody"]["content"][media_type] = json!({ "schema": schema });
    }

    pub fn answer<T: JsonSchema>(&mut self, status: &str, description: &str) {
        let schema = self.schemas.answers.subschema_for::<T>();
        self.empty_answer(status, description);
        self.fields["responses"][status]["content"][JSON] = json!({ "schema": schema });
    }

    pub fn empty_answer(&mut self, status: &str, description: &str) {
        self.fields["responses"][status] = json!({ "description": description });
    }
}

macro_rules! typed {
    ($($argument:ident)*) => {
        impl<F, Answer, Marker, $($argument: Input),*> Typed<(Marker, $($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Answer,
            Answer: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                Answer::Output::describe(operation);
            }
        }
    };
}

typed!(A);
typed!(A B);
typed!(A B C);
typed!(A B C D);
typed!(A B C D E);
typed!(A B C D E G);

/// The path's own text names its parameters.
impl<T> Input for Path<T> {}
impl<T> Input for Option<Path<T>> {}
impl<T> Input for Extension<T> {}
impl Input for Method {}
impl Input for axum::http::HeaderMap {}

impl<T: Output> Output for ApiResult<T> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.answer::<T>("200", "OK");
    }
}

impl Output for StatusCode {
    fn describe(operation: &mut Operation) {
        if matches!(*operation.method, Method::PUT | Method::POST) {
            operation.empty_answer("201", "Created");
        }
        operation.empty_answer("204", "Done");
    }
}
