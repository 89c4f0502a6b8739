//! One connection to a broker, with one request at a time.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::{self, ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes, VersionRange};
use leveret_flow::allow::Allowed;
use leveret_flow::component::Span;
use leveret_flow::net::{connect, tls, within};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Duration, Instant};

use super::{Address, Kafka, Sasl};
use crate::server::exposed;

const LARGEST_ANSWER: usize = 128 << 20;
const MOST_SASL_ROUNDS: usize = 4;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

pub struct Connection {
    socket: Box<dyn Socket>,
    /// The broker's, by the key of the request.
    versions: HashMap<i16, VersionRange>,
    last_id: i32,
    timeout: Span,
    /// A broker may close the connection of a login that is older.
    renew_at: Option<Instant>,
}

pub trait Request: Encodable + HeaderVersion + Sync {
    const KEY: i16;
    const USABLE: VersionRange;
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident $min:literal..=$max:literal: $request:ident => $response:ident,)*) => {$(
        impl Request for messages::$request {
            const KEY: i16 = ApiKey::$key as i16;
            const USABLE: VersionRange = VersionRange { min: $min, max: $max };
            type Response = messages::$response;
        }
    )*};
}

// Later versions name topics by id, or bring nothing that is needed.
requests! {
    ApiVersions 0..=0: ApiVersionsRequest => ApiVersionsResponse,
    Fetch 4..=11: FetchRequest => FetchResponse,
    ListOffsets 2..=5: ListOffsetsRequest => ListOffsetsResponse,
    Metadata 4..=12: MetadataRequest => MetadataResponse,
    Produce 3..=8: ProduceRequest => ProduceResponse,
    SaslAuthenticate 0..=1: SaslAuthenticateRequest => SaslAuthenticateResponse,
    SaslHandshake 1..=1: SaslHandshakeRequest => SaslHandshakeResponse,
}

impl Connection {
    pub async fn open(
        settings: &Kafka,
        (host, port): &Address,
        tls: Option<std::sync::Arc<ClientConfig>>,
        allowed: &Allowed,
    ) -> Result<Self> {
        let opening = async {
            let socket = connect(allowed, host, *port).await?;
            let socket: Box<dyn Socket> = match tls {
                Some(config) => Box::new(tls::secure(socket, host, config).await?),
                None => Box::new(socket),
            };
            let mut connection =
                Self { socket, versions: HashMap::new(), last_id: 0, timeout: settings.timeout, renew_at: None };
            let answer = connection.exchange(&ApiVersionsRequest::default(), 0).await;
            let known = answer.context("no Kafka answers; is `tls` right?")?.api_keys.into_iter();
            connection.versions =
                known.map(|it| (it.api_key, VersionRange { min: it.min_version, max: it.max_version })).collect();
            connection.log_in(settings).await.map(|()| connection)
        };
        within(settings.timeout, opening).await
    }

    pub fn is_stale(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= Instant::now())
    }

    pub async fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let common = self.versions.get(&R::KEY).map(|it| it.intersect(&R::USABLE)).filter(|it| !it.is_empty());
        let version = common.with_context(|| format!("the broker has no fitting version of request {}", R::KEY))?.max;
        within(self.timeout, self.exchange(request, version)).await
    }

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        self.last_id = self.last_id.wrapping_add(1);
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header =
            header.with_correlation_id(self.last_id).with_client_id(Some(StrBytes::from_static_str("leveret")));
        let mut frame = BytesMut::zeroed(size_of::<u32>());
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - size_of::<u32>())?;
        (&mut frame[..]).put_u32(length);
        self.socket.write_all(&frame).await?;
        self.socket.flush().await?;

        let length = self.socket.read_u32().await.context("the broker closed the connection")? as usize;
        ensure!(length <= LARGEST_ANSWER, "the answer would take {length} bytes");
        let mut answer = vec![0; length];
        self.socket.read_exact(&mut answer).await.context("the broker closed the connection")?;
        let mut answer = Bytes::from(answer);
        let header = ResponseHeader::decode(&mut answer, R::Response::header_version(version))?;
        ensure!(header.correlation_id == self.last_id, "the answer is to another request");
        R::Response::decode(&mut answer, version).context("the answer cannot be read")
    }

    async fn log_in(&mut self, settings: &Kafka) -> Result<()> {
        let name = match settings.sasl {
            Sasl::None => return Ok(()),
            Sasl::Plain => "PLAIN",
            Sasl::Scram256 => "SCRAM-SHA-256",
            Sasl::Scram512 => "SCRAM-SHA-512",
        };
        let answer = self.ask(&SaslHandshakeRequest::default().with_mechanism(StrBytes::from_static_str(name))).await?;
        let offered = Vec::from_iter(answer.mechanisms.iter().map(StrBytes::as_str)).join(", ");
        ensure!(answer.error_code == 0, "the broker does not take SASL {name}; it has: {offered}");
        let (user, password) = (settings.user.clone().unwrap_or_default(), exposed(&settings.password).to_owned());
        let client = SASLClient::new(SASLConfig::with_credentials(None, user, password)?);
        let (mut session, mut heard) = (client.start_suggested(&[Mechname::parse(name.as_bytes())?])?, None::<Bytes>);
        for _ in 0..MOST_SASL_ROUNDS {
            // SCRAM hashes as often as the broker says.
            let step = move || {
                let mut said = Vec::new();
                (session.step(heard.as_deref(), &mut said), said, session)
            };
            let (state, said);
            (state, said, session) = tokio::task::spawn_blocking(step).await?;
            let state = state.context("the broker does not prove that it knows the password")?;
            heard = if state.has_sent_message() { Some(self.authenticate(said).await?) } else { None };
            if state.is_finished() {
                return Ok(());
            }
        }
        bail!("the login does not end")
    }

    async fn authenticate(&mut self, bytes: Vec<u8>) -> Result<Bytes> {
        let answer = self.ask(&SaslAuthenticateRequest::default().with_auth_bytes(bytes.into())).await?;
        if let Some(error) = answer.error_code.err() {
            bail!(
                "the broker refuses the login: {}",
                answer.error_message.map_or(error.to_string(), |it| it.to_string())
            );
        }
        let lifetime = u32::try_from(answer.session_lifetime_ms).ok().filter(|lifetime| *lifetime > 0);
        self.renew_at = lifetime.map(|lifetime| Instant::now() + Duration::from_millis(u64::from(lifetime) / 2));
        Ok(answer.auth_bytes)
    }
}
