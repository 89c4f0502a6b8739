//! `/api/definitions`: all that is not a message, of the cluster or of one vhost, in RabbitMQ's format.

mod export;
pub mod import;
mod transfer;

use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::Broker;
use leveret_broker::meta::Name;
use leveret_broker::ops::Login;
use leveret_flow::Flow;
use leveret_protocol::ReplyCode;

use self::export::Definitions;
use self::import::{Document, within};
use self::transfer::{Download, FileName, Upload};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::body;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::flows::parameters::{ENDPOINT, Import, endpoint};
use crate::input::Parameters;
use crate::openapi::Routes;
use crate::parameters::Key;

/// An import is one entry in the metadata's log, and every node applies it in one step.
const MAX_IMPORT_BYTES: usize = 16 * 1024 * 1024;

pub fn routes() -> Routes {
    Routes::new("Definitions")
        .get("/definitions", export, "All that is not a message")
        .post("/definitions", upload, "Imports all of the definitions, or none")
        .get("/definitions/{vhost}", export, "What is in a vhost, but for messages")
        .post("/definitions/{vhost}", upload, "Imports all of the definitions into a vhost, or none")
        .get("/all-configuration", export, "The old name of `/api/definitions`")
        .post("/all-configuration", upload, "The old name of `/api/definitions`")
}

/// Imports a file's contents with the node's own rights.
pub async fn import_definitions(broker: &Broker, file: &[u8]) -> Result<(), String> {
    let importing = async {
        if file.len() > MAX_IMPORT_BYTES {
            return Err(ApiError::BodyTooLarge(MAX_IMPORT_BYTES));
        }
        import(Import { broker, login: &Login::cookie_holder(), is_at_start: true }, None, file.to_vec()).await
    };
    importing.await.map_err(ApiError::into_reason)
}

async fn export(
    Administrator(caller): Administrator,
    vhost: Option<Path<Name>>,
    Parameters(name): Parameters<FileName>,
) -> ApiResult<Download> {
    let topology = caller.broker()?.topology();
    let flows = Flow::all(&topology).await;
    let serializing = off_the_runtime(move || {
        Serialized::new(&match vhost {
            Some(Path(name)) => Definitions::of(&topology, &flows, Some(topology.existing_vhost(&name)?)),
            None => Definitions::of_cluster(&topology, &flows),
        })
    });
    Ok(Download(name, serializing.await?))
}

async fn upload(
    Administrator(caller): Administrator,
    vhost: Option<Path<Name>>,
    Upload(file): Upload,
) -> ApiResult<StatusCode> {
    let vhost = vhost.map(|Path(name)| name);
    vhost.as_ref().map_or(Ok(()), |name| caller.expect_vhost(name))?;
    let manner = Import { broker: &caller.broker()?, login: &caller.login, is_at_start: false };
    import(manner, vhost, file).await.map(|()| StatusCode::NO_CONTENT)
}

async fn import(manner: Import<'_>, vhost: Option<Name>, file: Vec<u8>) -> ApiResult<()> {
    let (Import { broker, login, .. }, by) = (&manner, manner.login.author());
    let (flows, mut definitions) = off_the_runtime(move || {
        let mut document = body::parse::<Document>(&file)?;
        Ok((document.take_flows(&vhost)?, document.into_definitions(vhost, &by)?))
    })
    .await?;
    for (Key { component, vhost, name }, value) in flows {
        if &*component == ENDPOINT {
            // As a draft, since an export has no secrets.
            let definition = async { Ok(endpoint(&name, value)?.definition(broker, login, &vhost, true).await?) };
            definitions.push(definition.await.map_err(within("endpoint", &name))?);
            continue;
        }
        let definition = manner.flow(&vhost, &name, value, &definitions).await;
        definitions
            .extend(definition.map_err(|error| within("flow", &name)(ApiError::BadRequest(error.into_reason())))?);
    }
    broker.import(login, definitions).await.map_err(|error| match error.code {
        ReplyCode::InternalError => error.into(),
        ReplyCode::NotFound if error.text.starts_with("no exchange") => ApiError::BadRequest(format!(
            "{}. `rabbitmqctl export_definitions` leaves out internal exchanges: add it, or export over HTTP",
            error.text
        )),
        // Whatever is missing or refused, the fault is the document's.
        _ => ApiError::BadRequest(error.text),
    })
}
