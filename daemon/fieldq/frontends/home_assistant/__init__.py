"""Home Assistant's MQTT discovery."""

from fieldq.frontends.home_assistant.discovery import Discovery

__all__ = ["Discovery"]
