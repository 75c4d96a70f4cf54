package store

const messagesSchema = ``
