from support.commands import command as command
from support.homes import home as home
