//! Definitions as a file: sent as the body or from a form, and saved under a name.

use std::convert::Infallible;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse, Response};
use percent_encoding::utf8_percent_encode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::MAX_IMPORT_BYTES;
use super::export::Definitions;
use super::import::Document;
use crate::answer::{ESCAPED, Serialized};
use crate::body;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Operation, Output};

pub struct Upload(pub Vec<u8>);

pub struct Download(pub FileName, pub Serialized<Definitions>);

#[derive(Deserialize, JsonSchema)]
pub struct FileName {
    /// Has a browser save the answer as a file of this name.
    download: Option<String>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Form {
    /// The document of definitions.
    file: String,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = content_type.and_then(|content_type| multer::parse_boundary(content_type).ok());
        let bytes = body::read(request, MAX_IMPORT_BYTES).await?;
        let Some(boundary) = boundary else { return Ok(Self(bytes.into())) };
        let file = file_in_form(bytes, boundary).await.map_err(|error| ApiError::BadRequest(error.to_string()))?;
        Ok(Self(file.ok_or_else(|| ApiError::BadRequest("the form has no field 'file'".into()))?.into()))
    }
}

async fn file_in_form(form: Bytes, boundary: String) -> multer::Result<Option<Bytes>> {
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(form)]), boundary);
    while let Some(field) = form.next_field().await? {
        if field.name() == Some("file") {
            return field.bytes().await.map(Some);
        }
    }
    Ok(None)
}

impl Input for Upload {
    fn describe(operation: &mut Operation) {
        operation.body::<Document>("application/json");
        operation.body::<Form>("multipart/form-data");
    }
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let disposition = |name: String| format!("attachment; filename={}", utf8_percent_encode(&name, ESCAPED));
        let header = self.0.download.map(|name| (header::CONTENT_DISPOSITION, disposition(name)));
        (AppendHeaders(header), self.1).into_response()
    }
}

impl Output for Download {
    fn describe(operation: &mut Operation) {
        Serialized::<Definitions>::describe(operation);
    }
}
