//! The bridge's MCP server. It only carries tool calls to the trial, which checks and runs them.

use std::io;
use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

use super::GatewayEvent;
use super::reply::Reply;
use crate::domain::workflow::ToolSpec;

pub const PATH: &str = "/sandbox/mcp";
const MAX_REQUEST_BYTES: usize = 1 << 20;

/// The agent's call of a bridge tool.
pub struct ToolCall {
    pub name: String,
    pub arguments: Map<String, Value>,
    /// Takes the text that the model is shown, as the tool's result or as its error.
    pub reply: oneshot::Sender<Result<String, String>>,
}

pub(super) struct Server(StreamableHttpService<Handler, NeverSessionManager>);

impl Server {
    /// Makes a stateless server, so that a new segment needs nothing from an old one.
    pub fn new(specs: Vec<ToolSpec>, events: mpsc::UnboundedSender<GatewayEvent>) -> Self {
        let tool = |spec: ToolSpec| {
            Tool::new(spec.name, spec.description, spec.schema.as_object().cloned().unwrap_or_default())
        };
        let handler = Handler { tools: specs.into_iter().map(tool).collect(), events };
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES);
        Self(StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config))
    }

    pub async fn serve(&self, request: Request<Incoming>) -> Reply {
        self.0.handle(request).await.map(|body| body.map_err(io::Error::other).boxed_unsync())
    }
}

#[derive(Clone)]
struct Handler {
    tools: Arc<[Tool]>,
    events: mpsc::UnboundedSender<GatewayEvent>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sandbox", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reply, answer) = oneshot::channel();
        let call =
            ToolCall { name: request.name.into_owned(), arguments: request.arguments.unwrap_or_default(), reply };
        // If the trial has ended, the call is dropped with its `reply`, which the next line reports.
        let _ = self.events.send(GatewayEvent::Tool(call));
        Ok(match answer.await.unwrap_or_else(|_| Err("The trial has stopped.".into())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]).into(),
        })
    }
}
