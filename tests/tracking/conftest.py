from support.commands import command as command
from support.homes import home as home
from support.nights import nights as nights
