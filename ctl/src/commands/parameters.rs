//! Runtime parameters, of a virtual host or of the cluster.

use clap::Subcommand;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::failure::Failure;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Set a parameter of a virtual host, such as a shovel
    SetParameter {
        component: Name,
        name: Name,
        /// As JSON
        value: String,
    },
    /// Remove a parameter of a virtual host
    ClearParameter { component: Name, name: Name },
    /// List the parameters of a virtual host
    ListParameters,
    /// Set a parameter of the cluster
    SetGlobalParameter {
        name: Name,
        /// As JSON
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove a parameter of the cluster
    ClearGlobalParameter { name: Name },
    /// List the parameters of the cluster
    ListGlobalParameters,
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (vhost, output) = (context.vhost, context.output);
        match self {
            Self::SetParameter { component, name, value } => {
                // Unlike `rabbitmqctl`, without the value: a shovel's holds passwords, and this line ends up in logs.
                output.banner(&format!(
                    r#"Setting runtime parameter "{name}" for component "{component}" in vhost "{vhost}" ..."#
                ))?;
                context.put_parameter(&["parameters", &component, vhost, &name], body(&value)?).await
            }
            Self::ClearParameter { component, name } => {
                output.banner(&format!(
                    r#"Clearing runtime parameter "{name}" for component "{component}" on vhost "{vhost}" ..."#
                ))?;
                context.delete_parameter(&["parameters", &component, vhost, &name]).await
            }
            Self::ListParameters => {
                output.banner(&format!(r#"Listing runtime parameters for vhost "{vhost}" ..."#))?;
                context.expect_vhost(vhost).await?;
                let mut parameters: Vec<Value> = context.client.get(&["parameters"]).await?;
                parameters.retain(|parameter| parameter["vhost"] == vhost);
                list(&context, &["component", "name", "value"], parameters)
            }
            Self::SetGlobalParameter { name, value } => {
                output.banner(&format!(r#"Setting global runtime parameter "{name}" to "{value}" ..."#))?;
                context.put_parameter(&["global-parameters", &name], body(&value)?).await
            }
            Self::ClearGlobalParameter { name } => {
                output.banner(&format!(r#"Clearing global runtime parameter "{name}" ..."#))?;
                context.delete_parameter(&["global-parameters", &name]).await
            }
            Self::ListGlobalParameters => {
                output.banner("Listing global runtime parameters ...")?;
                let parameters = context.client.get(&["global-parameters"]).await?;
                list(&context, &["name", "value"], parameters)
            }
        }
    }
}

fn body(value: &str) -> Result<Value, Failure> {
    Ok(json!({ "value": serde_json::from_str::<Value>(value).map_err(Failure::bad_json)? }))
}

/// A value is text in JSON output too.
fn list(context: &Context, columns: &[&str], mut parameters: Vec<Value>) -> Result<(), Failure> {
    parameters.iter_mut().for_each(|parameter| parameter["value"] = parameter["value"].to_string().into());
    Ok(context.output.fields(columns, &parameters)?)
}
