//! A local connection: length-prefixed JSON, after both ends have proved the token.

use std::io;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use waystation_protocol::{ids::Nonce, ipc::MAX_FRAME_BYTES, to_json};

/// All that an end may send before it has proved anything.
const MAX_GREETING_BYTES: usize = 1024;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Known only to processes that can read the data root. It never crosses the connection, so
/// whoever takes over a dead core's port learns nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Token(pub Nonce);

#[derive(Serialize, Deserialize)]
struct Greeting {
    nonce: Nonce,
    #[serde(with = "hex")]
    proof: Vec<u8>,
}

impl Token {
    /// `end` keeps one end's proof from being played back as the other's.
    fn proof(self, end: &str, client: Nonce, core: Nonce) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.0.0).expect("HMAC takes a key of any length");
        mac.chain_update(end).chain_update(client.0).chain_update(core.0)
    }
}

pub struct Channel(Framed<Box<dyn Io>, LengthDelimitedCodec>);

impl Channel {
    /// For a connection that needs no proof.
    pub fn new(io: Box<dyn Io>) -> Self {
        let mut framing = LengthDelimitedCodec::builder();
        Self(framing.max_frame_length(MAX_FRAME_BYTES).new_framed(io))
    }

    pub async fn to_core(io: Box<dyn Io>, token: Token) -> io::Result<Self> {
        let mut channel = Self::new(io).limited(MAX_GREETING_BYTES);
        let nonce = Nonce(rand::random());
        channel.send(&Greeting { nonce, proof: Vec::new() }).await?;
        let core: Greeting = channel.expect().await?;
        verify(token.proof("core", nonce, core.nonce), &core)?;
        let proof = token.proof("client", nonce, core.nonce).finalize().into_bytes().to_vec();
        channel.send(&Greeting { nonce, proof }).await?;
        Ok(channel.limited(MAX_FRAME_BYTES))
    }

    pub async fn to_client(io: Box<dyn Io>, token: Token) -> io::Result<Self> {
        let mut channel = Self::new(io).limited(MAX_GREETING_BYTES);
        let nonce = Nonce(rand::random());
        let client = channel.expect::<Greeting>().await?.nonce;
        let proof = token.proof("core", client, nonce).finalize().into_bytes().to_vec();
        channel.send(&Greeting { nonce, proof }).await?;
        verify(token.proof("client", client, nonce), &channel.expect().await?)?;
        Ok(channel.limited(MAX_FRAME_BYTES))
    }

    fn limited(mut self, bytes: usize) -> Self {
        self.0.codec_mut().set_max_frame_length(bytes);
        self
    }

    pub async fn send(&mut self, frame: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from(to_json(frame))).await
    }

    /// The next frame, or why it cannot be read as a `T`. The outer error ends the connection.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<serde_json::Result<T>> {
        let bytes = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
        Ok(serde_json::from_slice(&bytes))
    }

    pub async fn expect<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(self.receive().await??)
    }

    /// Runs the connection in both directions, until the sender of `outgoing` is dropped.
    ///
    /// `take` gets each incoming frame, or why it cannot be parsed. Its last call has the error that
    /// ended the reading.
    pub async fn carry<In: DeserializeOwned, F: Future<Output = ()>>(
        self,
        mut outgoing: tokio::sync::mpsc::Receiver<impl Serialize>,
        mut take: impl FnMut(io::Result<serde_json::Result<In>>) -> F,
    ) {
        let (mut writer, mut reader) = self.0.split();
        let mut frames = futures_util::stream::poll_fn(|cx| outgoing.poll_recv(cx))
            .map(|frame| Ok(Bytes::from(to_json(&frame))));
        let read = async {
            let end = loop {
                match reader.next().await {
                    Some(Ok(bytes)) => take(Ok(serde_json::from_slice(&bytes))).await,
                    Some(Err(error)) => break error,
                    None => break io::ErrorKind::UnexpectedEof.into(),
                }
            };
            take(Err(end)).await;
            std::future::pending().await
        };
        let write = async {
            // After a failed write, frames that the other end sent before may still be unread.
            if writer.send_all(&mut frames).await.is_err() {
                while frames.next().await.is_some() {}
            }
        };
        tokio::select! {
            biased;
            () = write => {}
            () = read => {}
        }
    }
}

fn verify(expected: Hmac<Sha256>, greeting: &Greeting) -> io::Result<()> {
    let denied = |_| io::Error::new(io::ErrorKind::PermissionDenied, "the token is wrong");
    expected.verify_slice(&greeting.proof).map_err(denied)
}
