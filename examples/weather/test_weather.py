import pytest
import weather_socket
from weather_agent import ask, ask_naively


@pytest.mark.respkit
def test_weather():
    assert "21" in ask("What is the weather in Paris?")


@pytest.mark.respkit("test_weather.json")
def test_naive():
    assert "21" in ask_naively("What is the weather in Paris?")


@pytest.mark.respkit
def test_socket():
    assert "21" in weather_socket.ask("What is the weather in Paris?")
