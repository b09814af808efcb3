"""Every API. To add one, give it a folder and a place in this row."""

from toolmend.apis.chat import CHAT
from toolmend.apis.messages import MESSAGES
from toolmend.apis.ollama import OLLAMA
from toolmend.apis.responses import RESPONSES

APIS = {api.name: api for api in (CHAT, RESPONSES, MESSAGES, OLLAMA)}
ROUTES = {route: api for api in APIS.values() for route in (api.route, *api.lookups)}
